-- In: depth (optional; how many runs of each lane). Out: the board.
return read_board()
