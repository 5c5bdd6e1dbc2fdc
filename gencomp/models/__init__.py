"""One LightningModule for each family."""
