"""What runs beside a model inside Lightning."""
