"""Pictures and pages, drawn from plain arrays and tables."""
