"""What every layer uses: errors, limits, arrays, SQL quoting and threads."""
