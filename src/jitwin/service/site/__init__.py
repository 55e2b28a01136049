"""The pages for participants, clinicians and the study team. They need no outside file."""
