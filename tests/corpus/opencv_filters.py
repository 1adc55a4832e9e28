"""Runs an image through OpenCV's OpenCL filters, and prints a digest of each result."""

import hashlib

import cv2
import numpy as np

assert cv2.ocl.haveOpenCL() and cv2.ocl.useOpenCL()

colour = cv2.UMat(np.random.RandomState(1).randint(0, 256, (192, 256, 3), dtype=np.uint8))
gray = cv2.cvtColor(colour, cv2.COLOR_BGR2GRAY)
blurred = cv2.GaussianBlur(gray, (5, 5), 1.2)
results = {
    "gray": gray,
    "blur": blurred,
    "resize": cv2.resize(blurred, (100, 77)),
    "canny": cv2.Canny(blurred, 20, 60),
    "equalize": cv2.equalizeHist(blurred),
    "region": cv2.erode(cv2.UMat(blurred, (8, 100), (16, 200)), np.ones((3, 3), np.uint8)),
    "warp": cv2.warpAffine(blurred, np.float32([[0.9, 0.1, 3], [-0.1, 0.9, 5]]), (256, 192)),
}
for name, result in results.items():
    assert result.handle(cv2.ACCESS_READ), f"{name} is not on the device"
    print(name, hashlib.md5(result.get().tobytes()).hexdigest())
print("sum", cv2.sumElems(blurred)[0])
