"""From arriving files to kept copies, and from kept copies to facts."""
