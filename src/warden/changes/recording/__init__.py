"""What a live session changes, and its originals, noted as it runs."""
