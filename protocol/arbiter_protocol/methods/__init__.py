"""Every method, one module for each area."""
