"""Reading Python without running it, and running it without trusting what it says."""
