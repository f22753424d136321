"""The limits on what a run accepts, and the sizes at which a rule changes."""

FEW_CLASSES = 5  # with more, the whole must be shown to hold up, and each class has only alarms
MIN_CLASS_EXAMPLES = 10  # with fewer, no interval for the class is trusted
MAX_CLASSES = 1_000
MAX_COLUMNS = 20_000
MAX_LINE_CHARACTERS = 16_000_000  # room for the longest text, with every character escaped
MAX_PLATFORMS = 5_000
MAX_PLATFORM_ROWS = 1_000_000_000  # a row number and two flag bits share 32 bits in the kernel
MAX_SEARCHED_ROWS = 200_000  # of one platform, for weak spots
MAX_SLICE_VALUES = 500
MAX_TEXT_CHARACTERS = 1_000_000
