"""What any part may use: errors, files, processes, the console and settings."""
