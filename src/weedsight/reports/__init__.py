"""This package writes self-contained HTML reports."""
