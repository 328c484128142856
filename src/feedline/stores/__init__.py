"""Where bytes come from: listing, byte ranges, retries and atomic writes."""
