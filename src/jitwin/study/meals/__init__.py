"""The two steps on real people's glucose files: fitting a group, and advising one person."""
