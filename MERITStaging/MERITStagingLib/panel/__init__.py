"""The MERIT Staging panel, and the parts that MERIT Training shares."""
