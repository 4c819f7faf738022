"""What several formats share. No module here is a format of its own."""
