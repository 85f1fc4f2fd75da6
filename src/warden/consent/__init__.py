"""The gate: asks the user what the policy leaves open, remembers the answers and reports refusals."""
