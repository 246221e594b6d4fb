"""What a framework does on the points where frameworks differ, seen and not judged."""
