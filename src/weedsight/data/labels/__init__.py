"""This package has one reader per label format. Each format ends up as an `Annotation`."""
