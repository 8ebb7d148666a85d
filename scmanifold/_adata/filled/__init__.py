"""Between `sugar` and AnnData: what it reads from an object, and the filled object that it returns."""
