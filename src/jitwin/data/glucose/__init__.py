"""From glucose exports and from meal and walk logs, to meals with their curves."""
