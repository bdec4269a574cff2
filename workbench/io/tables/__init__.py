"""What CSV files and spreadsheets share: finding the header, and typing the columns."""
