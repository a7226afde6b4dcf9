"""A developer's own project: its files, its layout and its interpreter."""
