"""Reading PDFs. PDFium is native code that can crash, hang or take memory, so a child runs it."""
