"""History on its way in and out: adoption, import and export."""
