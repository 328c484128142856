"""What every layer shares: schema, batches, errors, the protocols and the ordered map."""
