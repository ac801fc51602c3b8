"""Image files. Commands see a `Picture`, and `formats` picks its reader or writer."""
