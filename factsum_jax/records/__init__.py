"""Private. A corpus is prepared here, stored as TFRecords, and packed into batches."""
