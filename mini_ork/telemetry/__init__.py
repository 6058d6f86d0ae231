"""Export runs as OpenTelemetry traces."""
