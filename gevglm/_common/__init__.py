"""What every subject uses: errors, findings, words, arrays and threads."""
