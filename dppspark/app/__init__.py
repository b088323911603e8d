"""The application: config, session, tables and commands."""
