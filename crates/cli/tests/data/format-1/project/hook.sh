echo ran >> hook-ran
