"""Users' files: finding them, decoding their pictures, and writing tables that a spreadsheet keeps."""
