"""The driver: plan, resume, update and dry run."""
