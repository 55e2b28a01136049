"""The mathematics of advice on carbohydrate and walking, after Hotta and others (2026)."""
