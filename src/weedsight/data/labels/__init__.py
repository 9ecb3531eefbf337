"""One reader per label format, all giving an `Annotation`."""
