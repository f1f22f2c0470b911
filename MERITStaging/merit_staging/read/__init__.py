"""Reading scans, masks and cohorts. No message from here names a path, as paths may identify patients."""
