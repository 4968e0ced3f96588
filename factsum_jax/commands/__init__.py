"""Private. The commands that span several stages live here: run, plan, export and fetch."""
