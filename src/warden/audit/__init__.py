"""The audit log, its report and its export."""
