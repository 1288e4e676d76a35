"""Text summaries, HTML reports and animations."""
