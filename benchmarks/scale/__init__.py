"""What one scope costs at 10,000 and at 100,000 messages."""
