"""People who get advice on one meal a day, after Hotta and others (2026)."""
