"""Other libraries, as plug-ins to compare against."""
