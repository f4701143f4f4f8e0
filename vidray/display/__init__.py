"""What people see: progress, summaries and previews."""
