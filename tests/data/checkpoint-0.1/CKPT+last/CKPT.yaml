# yamllint disable
end-of-epoch: true
unixtime: 1798899579.5413194
