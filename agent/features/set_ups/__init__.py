"""Names the parts of another agent's set-up that have no effect here."""
