"""Other libraries' interfaces, so that existing scripts run by changing an import."""
