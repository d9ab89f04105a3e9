"""`report`: one HTML page for a colleague."""
