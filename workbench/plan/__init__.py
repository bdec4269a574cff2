"""What a chain means: its nodes, functions and expressions. Nothing here runs a job."""
