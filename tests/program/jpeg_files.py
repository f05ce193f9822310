"""The least that makes a JPEG file: every block is plain grey."""

import struct


def segment(marker, body):
    return bytes([0xFF, marker]) + struct.pack(">H", len(body) + 2) + body


def grey_jpeg(width, height, channels=1, orientation=0, scans=0):
    """With `scans` it is progressive, and refines nothing that many times. Only its first blocks have any data."""
    parts = range(1, channels + 1)
    tiff = b"MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x112, 3, 1, orientation, 0, 0)
    frame = struct.pack(">BHHB", 8, height, width, channels) + b"".join(bytes([part, 0x11, 0]) for part in parts)
    one_code = bytes([1, *[0] * 16])
    scan = bytes([channels]) + b"".join(bytes([part, 0]) for part in parts) + bytes([0, 0 if scans else 63, 0])
    return b"".join(
        [
            b"\xff\xd8",
            segment(0xE1, b"Exif\0\0" + tiff),
            segment(0xDB, bytes([0, *[1] * 64])),
            segment(0xC2 if scans else 0xC0, frame),
            segment(0xC4, b"\x00" + one_code + b"\x10" + one_code),
            (segment(0xDA, scan) + bytes(16)) * max(scans, 1),
            b"\xff\xd9",
        ]
    )
