"""The forms in which a project's summary is presented: HTML, Markdown, GitHub's annotations and Stryker's JSON."""
