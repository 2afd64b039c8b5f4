"""The stated limits on input. They lie well above what real collections need."""

MAX_PIXELS = 250_000_000
MAX_FILE_BYTES = 2 * 10**9
MAX_ARCHIVE_BYTES = 200 * 10**9  # unpacked
MAX_ENTRIES = 2_000_000
MAX_DEPTH = 32  # folders within folders
