-- In: names {kind: {name: true}}. Out: as read_board.
return read_board(input.names)
