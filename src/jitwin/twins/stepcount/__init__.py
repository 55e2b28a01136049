"""The StepCountJITAI twin."""
